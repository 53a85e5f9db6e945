VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc

CFLAGS ?= -O2 -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -DCSBX_VERSION='"$(VERSION)"'
# Handlers and operations have fixed signatures, so an unused parameter is no mistake.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla -Wno-unused-parameter $(WERROR)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# csbx is static if the distribution ships each of these, since it then starts sooner. STATIC=no overrides that.
is_installed = $(filter /%,$(shell $(CC) -print-file-name=$(1)))
STATIC := $(if $(strip $(foreach name,c seccomp yajl_s cap nettle,$(if $(call is_installed,lib$(name).a),,missing))),no,yes)
PACKED_RELOCATIONS := -Wl,-z,pack-relative-relocs
PIE := $(if $(filter yes,$(STATIC)),-static-pie $(PACKED_RELOCATIONS),-pie)
YAJL := $(if $(filter yes,$(STATIC)),-lyajl_s,-lyajl)
LIBRARIES := -lseccomp $(YAJL) -lcap -lnettle -lm -pthread

# Of the folders arch/PROCESSOR, only the compiler's own is built.
PROCESSOR := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
OWN_PROCESSOR := \( ! -path '*/arch/*/*' -o -path '*/arch/$(PROCESSOR)/*' \)
find_sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.c' $(OWN_PROCESSOR)))
STUB_SOURCES := $(call find_sources,sentry/stub sentry/arch/$(PROCESSOR)/stub)
# There are three programs. Each takes from COMMON_SOURCES, by way of an archive, only what it calls.
COMMON_SOURCES := $(call find_sources,base oci protocol policy snapshot)
CSBX_SOURCES := $(call find_sources,broker runtime)
SENTRY_SOURCES := $(filter-out $(STUB_SOURCES),$(call find_sources,sentry))
# csbx-archive, which reads archives for csbx. libarchive is linked into nothing else.
ARCHIVE_SOURCES := $(call find_sources,rootfs-tools)
# csbx-proxy, for --secret and --allow-http. OpenSSL is linked into nothing else, and always dynamically.
PROXY_SOURCES := $(call find_sources,proxy)
PROXY_LIBRARIES := -lssl -lcrypto -lz
# The servers: each folder api/NAME is the program csbx-NAME, and the files in api itself are shared.
API_NAMES := $(notdir $(patsubst %/main.c,%,$(wildcard api/*/main.c)))
API_PROGRAMS := $(API_NAMES:%=$(BUILD)/csbx-%)
# What tests can call.
LIBRARY_SOURCES := $(filter-out %/main.c,$(COMMON_SOURCES) $(CSBX_SOURCES) $(SENTRY_SOURCES))
UNIT_SOURCES := $(call find_sources,tests/unit) tests/check.c
ABI_SOURCES := $(call find_sources,tests/abi) tests/check.c

OBJECT_KINDS := release sanitized fuzz counted
# $(call objects,KIND,SOURCES)
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))
# $(call csbx_parts,KIND) and the same for the sentry
csbx_parts = $(call objects,$(1),$(CSBX_SOURCES)) $(BUILD)/$(1)/common.a $(BUILD)/stub.image.o
sentry_parts = $(call objects,$(1),$(SENTRY_SOURCES)) $(BUILD)/$(1)/common.a
HARDENED_LINK = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections

.PHONY: all bench clean compile conformance deb debian-builds demo fuzz install lint lint-c lint-includes lint-python lint-shell soak \
	syscall-docs test test-api test-containment test-engines test-faults test-hosts test-install test-large test-toolchains \
	test-sshd test-vm uninstall
all: $(BUILD)/csbx $(BUILD)/csbx-archive $(BUILD)/csbx-proxy $(BUILD)/csbx-apparmor $(API_PROGRAMS)

# Beside csbx, whose error names it where AppArmor refuses user namespaces.
$(BUILD)/csbx-apparmor: scripts/csbx-apparmor contrib/csbx.apparmor
	@mkdir -p $(@D) && cp $^ $(@D)

# The map says what is linked, for scripts/count-trusted.
$(BUILD)/csbx: $(call csbx_parts,release) $(BUILD)/csbx-sentry.image.o
	$(HARDENED_LINK) $(PIE) -Wl,-Map=$@.map -o $@ $^ $(LIBRARIES)

# With no library but the C library.
$(BUILD)/csbx-sentry: $(call sentry_parts,release)
	$(HARDENED_LINK) $(PIE) -o $@ $^ -pthread

# csbx holds the sentry and the stub, without their symbols, and executes them from memory.
$(BUILD)/%.image.o: $(BUILD)/% broker/spawn/embed.S
	objcopy --strip-all $(UNUSED_SECTIONS:%=--remove-section=%) $< $<.image
	$(CC) -c -DIMAGE='"$<.image"' -DSTART=$(IMAGE_SYMBOL) -DEND=$(IMAGE_SYMBOL)_end -o $@ broker/spawn/embed.S
IMAGE_SYMBOL = $(if $(findstring sentry,$(@F)),sentry,stub)_image
# Each sandbox has a copy of the image, and the sentry never unwinds its stack.
$(BUILD)/csbx-sentry.image.o: UNUSED_SECTIONS := .eh_frame .eh_frame_hdr .gcc_except_table

# The same objects, with each function of calls.def going through the injector.
INJECTOR := $(BUILD)/release/tests/faults/injector.o
FAULTY_LINK = $(CC) $(CFLAGS) $(LDFLAGS) $(PIE) -o $@ $^ $(LIBRARIES) -Wl,--wrap=seccomp_init,--wrap=seccomp_release \
	-Wl,--wrap=execveat $$(sed -n 's/^FAIL(\(\w*\),.*/-Wl,--wrap=\1/p' tests/faults/calls.def)
$(BUILD)/csbx-faulty: $(call csbx_parts,release) $(BUILD)/csbx-faulty-sentry.image.o $(INJECTOR)
	$(FAULTY_LINK)
$(BUILD)/csbx-faulty-sentry: $(call sentry_parts,release) $(INJECTOR)
	$(FAULTY_LINK)

$(BUILD)/csbx-archive: $(call objects,release,$(ARCHIVE_SOURCES)) $(BUILD)/release/common.a
	$(HARDENED_LINK) -pie -o $@ $^ -larchive -lnettle -lz $(YAJL)

$(BUILD)/csbx-proxy: $(call objects,release,$(PROXY_SOURCES)) $(BUILD)/release/common.a
	$(HARDENED_LINK) -pie -o $@ $^ $(PROXY_LIBRARIES) -lseccomp

# A server takes from runtime/ and broker/ only what the library of sandboxes calls. With no image of the sentry
# among them, one that tried to start a broker by itself would not link.
$(BUILD)/release/library.a: $(call objects,release,$(filter-out %/main.c,$(wildcard api/*.c) $(CSBX_SOURCES) $(COMMON_SOURCES)))
$(foreach name,$(API_NAMES),$(eval $(BUILD)/csbx-$(name): $(call objects,release,$(call find_sources,api/$(name)))))
$(API_PROGRAMS): $(BUILD)/release/library.a
	$(HARDENED_LINK) -pie -o $@ $(filter %.o,$^) $(filter %.a,$^) $(API_LIBRARIES) $(LIBRARIES)
SERVE_LIBRARIES := -lmicrohttpd -lgnutls -lz
$(BUILD)/csbx-serve: API_LIBRARIES := $(SERVE_LIBRARIES)

$(BUILD)/release/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) -ffunction-sections $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

$(BUILD)/fuzz/%.o: %.c
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(SANITIZERS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

# The stub runs inside guests with no C library and no relocations. It is embedded in csbx.
$(BUILD)/stub: $(STUB_SOURCES) protocol/slot_shape.h base/macros.h \
	$(wildcard sentry/stub/*.h sentry/arch/*.h sentry/arch/*/*.h base/arch/*.h base/arch/*/*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Os -fPIE -ffreestanding -mgeneral-regs-only -fno-stack-protector \
		-fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE -nostdlib -static-pie -s \
		-Wl,-z,noexecstack,-z,noseparate-code,-z,norelro -o $@ $(STUB_SOURCES)

$(foreach kind,$(OBJECT_KINDS),$(eval $(BUILD)/$(kind)/common.a: $(call objects,$(kind),$(COMMON_SOURCES))))
$(foreach kind,$(OBJECT_KINDS),$(eval $(BUILD)/$(kind)/csbx.a: $(call objects,$(kind),$(LIBRARY_SOURCES)) \
	$(BUILD)/stub.image.o $(BUILD)/csbx-sentry.image.o))
$(BUILD)/%.a:
	rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/unit-tests: $(call objects,sanitized,$(UNIT_SOURCES)) $(BUILD)/sanitized/csbx.a
	$(CC) $(SANITIZERS) -o $@ $^ $(LIBRARIES)

# Static, so that the same file runs on the host and in any root file system.
$(BUILD)/abi-tests: $(call objects,release,$(ABI_SOURCES))
	$(CC) -static -o $@ $^ -pthread

$(BUILD)/syscall-docs: $(BUILD)/release/scripts/syscall_docs.o $(BUILD)/release/common.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

syscall-docs: $(BUILD)/syscall-docs
	$< > docs/syscalls.md

PODMAN_DROP_IN = $(DESTDIR)$(SYSCONFDIR)/containers/containers.conf.d/50-csbx.conf
MAN_PAGE = $(DESTDIR)$(PREFIX)/share/man/man1/csbx.1
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/csbx
MANUAL = $(DESTDIR)$(PREFIX)/share/doc/csbx
HELPERS = $(DESTDIR)$(PREFIX)/libexec/csbx
# Whether to put the profile into this machine's AppArmor. A package does that when it is installed.
APPARMOR = $(if $(DESTDIR)$(filter-out 0,$(shell id -u)),no,yes)

install: all
	install -D -m 755 $(BUILD)/csbx "$(DESTDIR)$(PREFIX)/bin/csbx"
	install -D -m 755 -t "$(HELPERS)" $(BUILD)/csbx-archive $(BUILD)/csbx-proxy $(API_PROGRAMS) scripts/csbx-apparmor
	install -m 644 contrib/csbx.apparmor "$(HELPERS)"
	sed 's|/usr/local/|$(PREFIX)/|' contrib/containers.conf | install -D -m 644 /dev/stdin "$(PODMAN_DROP_IN)"
	install -D -m 644 docs/csbx.1 "$(MAN_PAGE)"
	install -D -m 644 contrib/csbx.bash "$(COMPLETION)"
	install -D -m 644 -t "$(MANUAL)" LICENSE config.json.example $(wildcard *.md)
	install -D -m 644 -t "$(MANUAL)/docs" docs/*.md docs/*.svg
	install -D -m 644 -t "$(MANUAL)/contrib" $(filter-out %.bash,$(wildcard contrib/*))
	$(if $(filter yes,$(APPARMOR)),"$(HELPERS)/csbx-apparmor" install "$(PREFIX)/bin/csbx")

uninstall:
	$(if $(filter yes,$(APPARMOR)),scripts/csbx-apparmor remove "$(PREFIX)/bin/csbx")
	rm -f "$(DESTDIR)$(PREFIX)/bin/csbx" "$(PODMAN_DROP_IN)" "$(MAN_PAGE)" "$(COMPLETION)"
	rm -rf "$(HELPERS)" "$(MANUAL)"

# The targets below install packages first and only then build, in a second make that uses every core.
PARALLEL = --no-print-directory --silent $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deb:
	@scripts/install-packages build deb
	@rm -rf $(BUILD)/deb
	@echo "Building"; $(MAKE) $(PARALLEL) install DESTDIR=$(BUILD)/deb PREFIX=/usr SYSCONFDIR=/etc
	@scripts/make-deb $(BUILD)/deb $(VERSION) $(BUILD)/csbx_$(VERSION)_amd64.deb

demo:
	@scripts/install-packages build bundle
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "The demo" scripts/demo $(BUILD)

test:
	@scripts/install-packages build bundle compare test network engines faults
	@echo "Building"; $(MAKE) $(PARALLEL) all $(BUILD)/unit-tests $(BUILD)/abi-tests $(BUILD)/csbx-faulty
	@scripts/as-root "Testing" scripts/run-tests $(BUILD)

# Compiles every C file, the tests' too, with no warning allowed, in a minimal root of each release.
DEBIAN_SUITES ?= trixie sid
debian-builds: $(DEBIAN_SUITES:%=debian-build-%)
	@echo "No warnings on: $(DEBIAN_SUITES)"
debian-build-%:
	@scripts/install-packages bootstrap
	@scripts/as-root "Building on $*" scripts/in-debian $* sh -ec 'scripts/install-packages make build; \
		make $(PARALLEL) --keep-going BUILD=/var/tmp/build-$$(pwd | cksum | cut -d" " -f1) CFLAGS=-O2 WERROR=-Werror compile'

# For example: make test-hosts FIRST_USE=demo
test-hosts:
	@scripts/install-packages bootstrap test
	@scripts/as-root "Testing" bats --tap tests/hosts
	@scripts/as-root "Testing" tests/hosts/first-use trixie $(FIRST_USE)

# The servers, driven by their published clients from npm. For example: make test-api API_TESTS=serve_ports
test-api:
	@scripts/install-packages build bundle compare test network api
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@tests/api/install-clients $(BUILD)
	@scripts/as-root "Testing" env NODE="$$(command -v node)" tests/api/run $(BUILD) $(API_TESTS)

# For an installed csbx: make test-containment CSBX=/usr/local/bin/csbx
test-containment:
	@scripts/install-packages build bundle compare test network
	@$(if $(CSBX),,echo "Building"; $(MAKE) $(PARALLEL) all)
	@scripts/as-root "Testing" env CSBX=$(abspath $(or $(CSBX),$(BUILD)/csbx)) tests/containment/run

# Kubernetes and Docker, which are fetched into the cache. RUNTIME=runc checks the tests themselves.
RUNTIME ?= csbx
test-engines:
	@scripts/install-packages build bundle compare test network engines
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "Testing" env CSBX=$(abspath $(BUILD))/csbx RUNTIME=$(RUNTIME) bats --tap tests/engines

# The same, and the tests of podman and containerd, with the engines of another Debian: make test-engines-sid
test-engines-%:
	@scripts/install-packages build bootstrap
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "Testing on $*" sh -ec 'tests/engines/fetch-programs kubernetes >/dev/null; \
		scripts/in-debian $* scripts/install-packages make build bundle compare test network engines; \
		scripts/in-debian $* env CSBX=$(abspath $(BUILD))/csbx RUNTIME=$(RUNTIME) bats --tap tests/engines \
			tests/e2e/podman.bats tests/e2e/policy_podman.bats tests/e2e/containerd.bats'

# Installs the package, and a clone of the last commit, on throwaway hosts.
test-install: deb
	@scripts/install-packages bundle compare test network engines
	@scripts/as-root "Testing" env CSBX=$(abspath $(BUILD))/csbx VERSION=$(VERSION) bats --tap tests/install

# Real toolchains under --tools, and Debian's larger programs in the default root. It needs micromamba and rustup.
test-toolchains:
	@scripts/install-packages build bundle compare test programs network
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@tests/toolchains/run $(abspath $(BUILD))/csbx

# A login to OpenSSH's server from Debian sid, which needs a seccomp filter of its own.
test-sshd:
	@scripts/install-packages build bundle test bootstrap
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root Testing tests/sshd/run $(abspath $(BUILD))/csbx

# Files of gigabytes under a small --memory.
test-large:
	@scripts/install-packages build bundle compare test large
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "Testing" env CSBX=$(abspath $(BUILD))/csbx bats --tap tests/large

# For example: make test-vm VM_TESTS="tests/vm/systemd.bats --filter podman"
test-vm:
	@scripts/install-packages build compare vm
	@echo "Building"; $(MAKE) $(PARALLEL) all $(BUILD)/abi-tests
	@scripts/as-root "Testing" tests/vm/run $(BUILD) $(VM_TESTS)

# For example: make test-faults FAULTS_FLAGS="--seed=7 kills"
test-faults:
	@scripts/install-packages build bundle compare faults
	@echo "Building"; $(MAKE) $(PARALLEL) all $(BUILD)/csbx-faulty
	@scripts/as-root "Testing" python3 -B tests/faults/faults.py --build $(BUILD) $(FAULTS_FLAGS)

# For example: make soak SOAK_FLAGS="--in-turn=100 --at-once=20 --processes=5000" SERVED="20 5 10"
# SERVED is for `csbx serve`: sandboxes, clients and seconds.
soak:
	@scripts/install-packages build bundle compare network api
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "Testing" env PYTHONPATH=tests/faults python3 -B tests/soak/soak.py --build $(BUILD) $(SOAK_FLAGS)
	@tests/api/install-clients $(BUILD)
	@scripts/as-root "Testing" env NODE="$$(command -v node)" tests/api/run $(BUILD) serve_load.mjs soak $(SERVED)

# For example: make conformance MODULES="os network" CSBX_FLAGS=--platform=ptrace
conformance:
	@scripts/install-packages build compare
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@scripts/as-root "Testing" python3 -B tests/conformance/compare.py --csbx $(BUILD)/csbx \
		--csbx-flags="$(CSBX_FLAGS)" $(MODULES)

# For example: make bench BENCH_FLAGS="--rounds=1 --seconds=1 iperf3"
bench:
	@scripts/install-packages build compare network bench api
	@echo "Building"; $(MAKE) $(PARALLEL) all
	@tests/api/install-clients $(BUILD)
	@scripts/as-root "Measuring" env NODE="$$(command -v node)" python3 -B tests/bench/bench.py --csbx $(BUILD)/csbx $(BENCH_FLAGS)

include tests/fuzz/rules.mk tests/instrumented/rules.mk

# In a build folder of its own, so that no object compiled without -Werror can hide a warning.
lint:
	@scripts/install-packages build lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync BUILD=$(BUILD)/lint WERROR=-Werror \
		lint-shell lint-python lint-includes lint-c
	@echo "No findings"

CODE := $(shell find $(wildcard api base broker oci policy protocol proxy runtime sentry snapshot .ci contrib rootfs-tools scripts tests) -type f \
	$(OWN_PROCESSOR))

compile: all $(BUILD)/abi-tests $(patsubst %.c,$(BUILD)/release/%.o,$(filter-out $(STUB_SOURCES),$(filter %.c,$(CODE))))

lint-shell:
	shellcheck --external-sources $(sort $(filter %.sh %.bash %.bats,$(CODE)) \
		$(shell grep -nIE -m1 '^.!/bin/(ba)?sh$$' $(filter-out tests/fuzz/seeds/%,$(CODE)) | sed -n 's/:1:.*//p'))

lint-includes:
	scripts/check-includes

lint-python:
	flake8 $(filter %.py,$(CODE))
	mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(filter-out tests/e2e/%,$(filter %.py,$(CODE)))

lint-c: $(patsubst %.c,$(BUILD)/tidy/%,$(filter %.c,$(CODE)))
	clang-format --dry-run --Werror $(filter %.c %.h,$(CODE))

# A stamp depends on what was compiled from its source, and so on the headers too.
TIDY = clang-tidy --quiet $< -- $(LANGUAGE) $(1) -fno-caret-diagnostics && mkdir -p $(@D) && touch $@
$(STUB_SOURCES:%.c=$(BUILD)/tidy/%): $(BUILD)/tidy/%: %.c $(BUILD)/stub .clang-tidy
	$(call TIDY,-ffreestanding)
$(BUILD)/tidy/%: %.c $(BUILD)/release/%.o .clang-tidy
	$(call TIDY)
.SECONDARY: $(patsubst %.c,$(BUILD)/release/%.o,$(filter %.c,$(CODE)))

clean:
	rm -rf $(BUILD)

-include $(foreach kind,$(OBJECT_KINDS),$(patsubst %.c,$(BUILD)/$(kind)/%.d,$(filter %.c,$(CODE))))
