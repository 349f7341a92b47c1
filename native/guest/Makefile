# PID 1 of a session's container. It is a static Linux program, so a Mac builds it with zig.
OUT ?= ../../isolation/deltabox_isolation/_native
ifeq ($(shell uname -s),Linux)
LINUX_CC ?= $(CC) -static
else
ZIG ?= zig
LINUX_CC ?= $(ZIG) cc -target $(subst arm64,aarch64,$(shell uname -m))-linux-musl -static
endif

SHARED := $(addprefix ../launcher/,descendants entry inside process python signals supervisor wire)
SOURCES := $(wildcard *.c) $(SHARED:=.c)
FLAGS := -std=c11 -D_GNU_SOURCE -I../launcher -O2 -Wall -Wextra -Wshadow -Wformat=2 \
	-Wstrict-prototypes -Wmissing-prototypes -fstack-protector-strong
ifeq ($(WERROR),1)
FLAGS += -Werror
endif

.PHONY: all check clean
all: $(OUT)/guest

# Everything but containers works without it, so a host that cannot link it is only warned.
$(OUT)/guest: $(SOURCES) $(wildcard *.h ../launcher/*.h)
	@mkdir -p $(@D)
	@if echo 'int main(void){return 0;}' | $(LINUX_CC) -x c -o $@.new - 2>/dev/null; then \
		$(LINUX_CC) $(FLAGS) -s -o $@.new $(SOURCES) && mv -f $@.new $@; \
	else \
		echo "warning: '$(LINUX_CC)' does not work, so --image will not" >&2; \
	fi

# Compiles without linking, for which zig would first build a C library.
check:
	for source in $(SOURCES); do $(LINUX_CC) $(FLAGS) -c -o $(OUT)/guest.o $$source || exit; done

clean:
	rm -f $(OUT)/guest
