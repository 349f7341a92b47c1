# Builds the C parts into the Python packages.
#
#   make              the launcher, the init, and the other directories here that have a Makefile
#   make WERROR=1     warnings are errors
#   make SANITIZE=1   with AddressSanitizer and UndefinedBehaviorSanitizer
#   make launcher SYSTEM=Darwin CC="zig cc -target aarch64-macos" LAUNCHER=/tmp/deltabox

SYSTEM ?= $(shell uname -s)
LAUNCHER ?= ../deltabox/_native/deltabox
INIT ?= ../isolation/deltabox_isolation/_native/init
CFLAGS ?= -O2

PARTS := $(patsubst %/Makefile,%,$(wildcard */Makefile))
PROGRAMS := $(LAUNCHER)
ifeq ($(SYSTEM),Linux)
PROGRAMS += $(INIT)
else
PARTS := $(filter-out fastpath,$(PARTS))
export SYSTEM
export MACOSX_DEPLOYMENT_TARGET ?= 13.0
endif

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
all: $(PROGRAMS) $(PARTS)
launcher: $(LAUNCHER)

$(LAUNCHER): $(wildcard launcher/*.[ch])
$(INIT): $(wildcard init/*.[ch])

# The rename lets a program that is running be replaced.
$(PROGRAMS): %: %.flags
	$(COMPILE) -o $@.tmp $(filter %.c,$^) $(LDFLAGS)
	mv -f $@.tmp $@

$(PROGRAMS:=.flags): always
	@mkdir -p $(@D)
	@echo '$(COMPILE)' | cmp -s - $@ || echo '$(COMPILE)' > $@

$(PARTS):
	$(MAKE) -C $@

clean:
	rm -f $(PROGRAMS) $(PROGRAMS:=.flags)
	for part in $(PARTS); do $(MAKE) -C $$part clean; done
