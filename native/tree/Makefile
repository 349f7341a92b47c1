# The optional stat walker and tree copier of the clone and direct views.
OUT ?= ../../fs/deltabox_fs/_native
CFLAGS ?= -O2
FLAGS = -std=c11 -Wall -Wextra -Wshadow -Wconversion -fPIC -fvisibility=hidden -pthread
ifeq ($(WERROR),1)
FLAGS += -Werror
endif
ifeq ($(SANITIZE),1)
FLAGS += -g -fsanitize=address,undefined -fno-sanitize-recover=all
endif

SOURCES = $(wildcard *.c)

all: $(OUT)/libtree.so

# Renamed into place, because a running process may have the old one mapped.
$(OUT)/libtree.so: $(SOURCES) $(wildcard *.h)
	mkdir -p $(OUT)
	$(CC) $(FLAGS) $(CFLAGS) -shared $(SOURCES) $(LDFLAGS) -o $@.new
	mv $@.new $@

clean:
	rm -f $(OUT)/libtree.so

.PHONY: all clean
