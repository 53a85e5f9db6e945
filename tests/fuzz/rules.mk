# Each C file here is a libFuzzer target.
FUZZ_NAMES := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
fuzz_support = $(1:%=$(BUILD)/fuzz/tests/fuzz/support/%.o)

# What an object defines, the archive is not asked for. That is how a target replaces a part of csbx.
$(FUZZ_NAMES:%=$(BUILD)/fuzz-%): $(BUILD)/fuzz-%: $(BUILD)/fuzz/tests/fuzz/%.o $(BUILD)/fuzz/csbx.a
	clang $(SANITIZERS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES)
$(BUILD)/fuzz-calls $(BUILD)/fuzz-exec $(BUILD)/fuzz-overlay $(BUILD)/fuzz-snapshot: $(call fuzz_support,isolation level platform watch world)
$(BUILD)/fuzz-calls: $(call fuzz_support,call_mutator)
$(BUILD)/fuzz-requests: $(call fuzz_support,isolation level)
$(BUILD)/fuzz-proxy: $(call objects,fuzz,$(wildcard proxy/http/*.c) proxy/echo_filter.c proxy/rules.c proxy/secrets.c)
$(BUILD)/fuzz-proxy: LIBRARIES += $(PROXY_LIBRARIES)
$(BUILD)/fuzz-slot: LIBRARIES += -Wl,--wrap=poller_is_polling
$(BUILD)/fuzz-channel: $(call fuzz_support,level)
$(BUILD)/fuzz-mcp: $(patsubst %,$(BUILD)/fuzz/api/mcp/%.o,catalog lines reply request)
$(BUILD)/fuzz-serve: $(patsubst %.c,$(BUILD)/fuzz/%.o,$(wildcard api/serve/decode_*.c) api/serve/guest_reply.c)
$(BUILD)/fuzz-serve: LIBRARIES += $(SERVE_LIBRARIES)
$(BUILD)/fuzz-layer: $(call fuzz_support,isolation) \
	$(patsubst %.c,$(BUILD)/fuzz/%.o,$(filter-out %/main.c rootfs-tools/snapshots/%,$(call find_sources,rootfs-tools)))
$(BUILD)/fuzz-layer: LIBRARIES += -larchive -lnettle -lz

# For example: make fuzz FUZZ_TARGETS="calls exec" FUZZ_SECONDS=600
# With a FUZZ_SEED of 0, libFuzzer chooses one and prints it.
# clang is installed first: on older systems it brings libFuzzer, which has no package of its own there.
FUZZ_TARGETS ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 1
fuzz:
	$(if $(filter-out $(FUZZ_NAMES),$(FUZZ_TARGETS)),$(error FUZZ_TARGETS: choose from $(FUZZ_NAMES)))
	@scripts/install-packages build clang
	@scripts/install-packages fuzz
	@echo "Building"; $(MAKE) $(PARALLEL) $(FUZZ_TARGETS:%=$(BUILD)/fuzz-%)
	@scripts/run-fuzzers $(FUZZ_SECONDS) $(FUZZ_SEED) $(FUZZ_TARGETS:%=$(BUILD)/fuzz-%)
