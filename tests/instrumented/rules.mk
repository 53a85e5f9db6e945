# csbx built with the sanitizers, and built to count the lines that run. Each has a folder of its own, with
# links to the programs that the tests look for beside it.
.PHONY: coverage test-sanitized

SANITIZED := $(BUILD)/sanitized
COUNTED := $(BUILD)/counted
BESIDE_CSBX := csbx-archive csbx-proxy $(API_NAMES:%=csbx-%) abi-tests

$(addprefix $(SANITIZED)/,$(BESIDE_CSBX)): $(SANITIZED)/%: $(BUILD)/%
	@mkdir -p $(@D) && ln -f $< $@
$(addprefix $(COUNTED)/,$(BESIDE_CSBX)): $(COUNTED)/%: $(BUILD)/%
	@mkdir -p $(@D) && ln -f $< $@

# The addresses in a report are the file's own, since it is not position-independent.
LANGUAGE_FOR_REPORTS = -DSANITIZER_REPORTS='"$(abspath $(SANITIZED))/reports"'
$(BUILD)/%/tests/instrumented/sanitized.o $(BUILD)/tidy/tests/instrumented/sanitized: \
	private LANGUAGE += $(LANGUAGE_FOR_REPORTS)
$(SANITIZED)/csbx: $(call csbx_parts,sanitized) $(SANITIZED)/csbx-sentry.image.o
$(SANITIZED)/csbx-sentry: $(call sentry_parts,sanitized)
$(SANITIZED)/csbx $(SANITIZED)/csbx-sentry: $(SANITIZED)/tests/instrumented/sanitized.o
	$(CC) $(SANITIZERS) -no-pie -Wl,--wrap=filter_load -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES)

# These files measure csbx's own memory and host calls, or look at its program file or its link map.
ABOUT_THE_BUILD := bounds ceilings cgroups faults idle layout out_of_memory packaging sandbox
# For example: make test-sanitized E2E_TESTS="tests/e2e/abi.bats --filter seccomp" CSBX_FLAGS=--fast-path=eager
test-sanitized: E2E_TESTS ?= $(filter-out $(ABOUT_THE_BUILD:%=tests/e2e/%.bats),$(wildcard tests/e2e/*.bats))
test-sanitized:
	@scripts/install-packages build bundle compare test network engines
	@echo "Building"; $(MAKE) $(PARALLEL) $(addprefix $(SANITIZED)/,csbx $(BESIDE_CSBX))
	@scripts/as-root "Testing" env CSBX_FLAGS="$(CSBX_FLAGS)" scripts/run-sanitized $(SANITIZED) $(E2E_TESTS)

# With %c the counters are a shared mapping of the file. So a process needs no call, root or orderly exit to be
# counted, and its confinement stays as it is.
COUNTING = -fprofile-instr-generate=$(abspath $(COUNTED))/profiles/%m%c.profraw
$(COUNTED)/%.o: %.c
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(COUNTING) -fcoverage-mapping -fprofile-update=atomic -mllvm -runtime-counter-relocation \
		-MMD -MP -c -o $@ $<

$(COUNTED)/csbx: $(call csbx_parts,counted) $(COUNTED)/csbx-sentry.image.o
$(COUNTED)/csbx-sentry: $(call sentry_parts,counted)
$(COUNTED)/csbx $(COUNTED)/csbx-sentry:
	clang $(COUNTING) -static-pie -o $@ $^ $(LIBRARIES)
$(COUNTED)/unit-tests: $(call objects,counted,$(UNIT_SOURCES)) $(COUNTED)/csbx.a
	clang $(COUNTING) -o $@ $^ $(LIBRARIES)

coverage: E2E_TESTS ?= $(filter-out %/faults.bats %/idle.bats %/layout.bats,$(wildcard tests/e2e/*.bats))
coverage:
	@scripts/install-packages build bundle compare test network engines clang
	@scripts/install-packages fuzz coverage
	@echo "Building"; $(MAKE) $(PARALLEL) $(addprefix $(COUNTED)/,csbx unit-tests $(BESIDE_CSBX))
	@scripts/as-root "Testing" env CSBX_FLAGS="$(CSBX_FLAGS)" scripts/run-counted $(COUNTED) $(E2E_TESTS)
