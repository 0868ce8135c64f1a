# Each target fetches the programs that it needs into a cache folder: see scripts/tools.
# ARGS goes to the tests or the benchmark: `make test ARGS=relay`, `make bench ARGS='--pods 2000 compare'`.

BIN := $(shell scripts/tools --bin)
export PROTOC ?= $(BIN)/protoc

CONTROL_PLANE := etcd kube-apiserver kubectl
TEST_TOOLS := $(CONTROL_PLANE) etcd-3.4 etcdctl grpcurl helm prometheus promtool python-kubernetes
ifeq ($(shell uname -s),Linux)
# Kubernetes releases these for Linux only.
TEST_TOOLS += kube-controller-manager kube-scheduler kubeadm
TEST_TOOLS += $(foreach release,1.30 1.32 1.33,kube-apiserver-$(release) kube-controller-manager-$(release))
endif

CLIENT_ONLY := --no-default-features --features client

FILES = git ls-files --cached --others --exclude-standard
PYTHON_FILES = $(shell $(FILES) '*.py')
SHELL_FILES = $(shell $(FILES) '*.sh'; git grep --untracked -l '^.!/.*sh$$' -- scripts deploy .ci fuzz)

.PHONY: build install image demo test test-build lint bench microbench soak fuzz check-install check-image protoc

build: protoc
	cargo build --locked --release

install: protoc
	cargo install --locked --path .

IMAGE ?= localhost/watchcache
BUILDER ?= $(firstword $(foreach program,docker podman buildah,$(shell command -v $(program))))
VERSION = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
image:
	$(or $(BUILDER),$(error install docker, podman or buildah)) build $(ARGS) --tag $(IMAGE):$(VERSION) .

demo: protoc
	@scripts/tools $(CONTROL_PLANE)
	cargo build --locked --bins --example demo
	@cargo run --locked --quiet --example demo

test: test-build
	cargo test --locked --no-fail-fast -- $(ARGS)

test-build: protoc
	@scripts/tools $(TEST_TOOLS)
	cargo test --locked --no-run

lint: protoc
	@scripts/tools shellcheck ruff mypy
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --features microbench -- -D warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --locked --no-default-features --target-dir target -- -D warnings
	cargo clippy --locked $(CLIENT_ONLY) -- -D warnings
	! cargo tree --locked $(CLIENT_ONLY) --edges normal | grep -E ' (etcd-client|k8s-openapi|kube|mimalloc|clap) '
	"$(BIN)/shellcheck" --external-sources $(SHELL_FILES)
	"$(BIN)/ruff" check $(PYTHON_FILES)
	"$(BIN)/mypy" --strict $(PYTHON_FILES)

bench: protoc
	@scripts/tools $(CONTROL_PLANE) kube-controller-manager
	cargo bench --locked --bench compare -- $(ARGS)

microbench: protoc
	cargo bench --locked --features microbench --bench micro -- $(ARGS)

SOAK_DURATION ?= 10m
SOAK_SEED ?= $(shell date +%s)
soak: protoc
	@scripts/tools etcd
	SOAK_DURATION=$(SOAK_DURATION) SOAK_SEED=$(SOAK_SEED) \
	  cargo test --locked --release --test e2e -- --nocapture soak::the_invariants_hold

FUZZ_SECONDS ?= 600
fuzz:
	fuzz/run $(FUZZ_SECONDS) $(ARGS)

check-install: protoc
	@scripts/tools $(CONTROL_PLANE)
	scripts/check-install $(ARGS)

# It needs Debian and root.
check-image: protoc
	@scripts/tools $(CONTROL_PLANE) kube-controller-manager kubeadm helm buildah
	cargo test --locked --test e2e -- --ignored deploy::container

# A PROTOC from the environment is used as it is.
protoc:
ifeq ($(PROTOC),$(BIN)/protoc)
	@scripts/tools protoc
endif
