# Builds the FUSE fast path into the deltabox_fs package.
#
#   make WERROR=1     warnings are errors
#   make SANITIZE=1   with AddressSanitizer and UndefinedBehaviorSanitizer. Python can load that
#                     build only with LD_PRELOAD=$(cc -print-file-name=libasan.so)

LIBRARY ?= ../../fs/deltabox_fs/_native/libfastpath.so
CFLAGS ?= -O2

SOURCES := $(wildcard *.c)
FLAGS := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -shared -fPIC -pthread -fvisibility=hidden \
	-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-fstack-protector-strong
ifeq ($(WERROR),1)
FLAGS += -Werror
endif
ifeq ($(SANITIZE),1)
FLAGS += -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
COMPILE := $(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS)

.PHONY: clean always

# The rename lets a library that is loaded be replaced.
$(LIBRARY): $(SOURCES) $(wildcard *.h) $(LIBRARY).flags
	$(COMPILE) -o $@.tmp $(SOURCES) $(LDFLAGS)
	mv -f $@.tmp $@

$(LIBRARY).flags: always
	@mkdir -p $(@D)
	@echo '$(COMPILE)' | cmp -s - $@ || echo '$(COMPILE)' > $@

clean:
	rm -f $(LIBRARY) $(LIBRARY).flags
