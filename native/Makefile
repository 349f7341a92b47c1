# Builds the C parts into the Python packages.
#
#   make              the launcher, and the other directories here that have a Makefile
#   make WERROR=1     warnings are errors
#   make SANITIZE=1   with AddressSanitizer and UndefinedBehaviorSanitizer
#   make launcher SYSTEM=Darwin CC="zig cc -target aarch64-macos" LAUNCHER=/tmp/deltabox

SYSTEM ?= $(shell uname -s)
LAUNCHER ?= ../deltabox/_native/deltabox
CFLAGS ?= -O2

PARTS := $(patsubst %/Makefile,%,$(wildcard */Makefile))
ifneq ($(SYSTEM),Linux)
PARTS := $(filter-out fastpath,$(PARTS))
endif

SOURCES := $(wildcard launcher/*.c)
FLAGS := -std=c11 -D_GNU_SOURCE -D_DARWIN_C_SOURCE -Wall -Wextra -Wshadow -Wformat=2 \
	-Wstrict-prototypes -Wmissing-prototypes -fstack-protector-strong
ifeq ($(WERROR),1)
FLAGS += -Werror
endif
ifeq ($(SANITIZE),1)
FLAGS += -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else ifeq ($(SYSTEM),Linux)
# Loading and forking a dynamic program would cost every command a third of a millisecond.
FLAGS += $(shell echo 'int main(void){return 0;}' \
	| $(CC) -Werror -x c -static-pie -fPIE -o /dev/null - 2>/dev/null && echo -static-pie -fPIE)
endif
COMPILE := $(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS)

.PHONY: all launcher clean always $(PARTS)
all: launcher $(PARTS)
launcher: $(LAUNCHER)

# The rename lets a launcher that is running be replaced.
$(LAUNCHER): $(SOURCES) $(wildcard launcher/*.h) $(LAUNCHER).flags
	$(COMPILE) -o $@.tmp $(SOURCES) $(LDFLAGS)
	mv -f $@.tmp $@

$(LAUNCHER).flags: always
	@mkdir -p $(@D)
	@echo '$(COMPILE)' | cmp -s - $@ || echo '$(COMPILE)' > $@

$(PARTS):
	$(MAKE) -C $@

clean:
	rm -f $(LAUNCHER) $(LAUNCHER).flags
	for part in $(PARTS); do $(MAKE) -C $$part clean; done
