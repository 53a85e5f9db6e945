VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -DCSBX_VERSION='"$(VERSION)"' -DSTUB_IMAGE='"$(BUILD)/stub"'
# Handlers and operations have fixed signatures, so an unused parameter is no mistake.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla -Wno-unused-parameter $(WERROR)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBRARIES := -lseccomp -lyajl_s -lcap -pthread

find_sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.c'))
STUB_SOURCES := $(call find_sources,sentry/stub)
SOURCES := $(filter-out $(STUB_SOURCES),$(call find_sources,base oci policy runtime sentry))
UNIT_SOURCES := $(call find_sources,tests/unit) tests/check.c
ABI_SOURCES := $(call find_sources,tests/abi) tests/check.c

OBJECTS := $(SOURCES:%.c=$(BUILD)/release/%.o)
ABI_OBJECTS := $(ABI_SOURCES:%.c=$(BUILD)/release/%.o)
SANITIZED_OBJECTS := $(SOURCES:%.c=$(BUILD)/sanitized/%.o)
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)

.PHONY: all clean
all: $(BUILD)/csbx

$(BUILD)/csbx: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -static-pie -Wl,-z,relro,-z,now,-z,noexecstack -o $@ $^ $(LIBRARIES)

$(BUILD)/release/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

# The stub runs inside guests with no C library and no relocations. It is embedded in csbx.
$(BUILD)/stub: $(STUB_SOURCES) $(wildcard sentry/stub/*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Os -fPIE -ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables \
		-U_FORTIFY_SOURCE -nostdlib -static-pie -s -Wl,-z,noexecstack,-z,noseparate-code,-z,norelro \
		-o $@ $(STUB_SOURCES)
$(BUILD)/release/runtime/broker/stub_image.o $(BUILD)/sanitized/runtime/broker/stub_image.o: $(BUILD)/stub

$(BUILD)/sanitized/csbx.a: $(filter-out %/cli/main.o,$(SANITIZED_OBJECTS))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(BUILD)/sanitized/csbx.a
	$(CC) $(SANITIZERS) -o $@ $^ $(LIBRARIES)

# Static, so that the same file runs on the host and in any root file system.
$(BUILD)/abi-tests: $(ABI_OBJECTS)
	$(CC) -static -o $@ $^ -pthread

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(OBJECTS) $(ABI_OBJECTS) $(SANITIZED_OBJECTS) $(UNIT_OBJECTS))
