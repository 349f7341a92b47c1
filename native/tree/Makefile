# The optional stat walker and tree copier of the clone and direct views.
OUT ?= ../../fs/deltabox_fs/_native
CFLAGS ?= -O2

LIBRARY := $(OUT)/libtree.so
SOURCES := $(wildcard *.c)
FLAGS := -std=c11 -Wall -Wextra -Wshadow -Wconversion -fPIC -fvisibility=hidden -pthread
ifeq ($(SYSTEM),Darwin)
FLAGS += -Wl,-install_name,@rpath/libtree.so
endif
ifeq ($(WERROR),1)
FLAGS += -Werror
endif
ifeq ($(SANITIZE),1)
FLAGS += -g -fsanitize=address,undefined -fno-sanitize-recover=all
endif
COMPILE := $(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS)

.PHONY: all clean always
all: $(LIBRARY)

# Renamed into place, because a running process may have the old one mapped.
$(LIBRARY): $(SOURCES) tree.h $(LIBRARY).flags
	$(COMPILE) -shared $(SOURCES) $(LDFLAGS) -o $@.new
	mv -f $@.new $@

$(LIBRARY).flags: always
	@mkdir -p $(@D)
	@echo '$(COMPILE)' | cmp -s - $@ || echo '$(COMPILE)' > $@

clean:
	rm -f $(LIBRARY) $(LIBRARY).flags
