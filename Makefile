# kOps needs this Go release; the go command downloads it when it is missing.
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

TOOLS := $(CURDIR)/.tools
CONDA_PACKAGES := etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3 \
	moto=5.1.22 flask flask-cors
GOLANGCI_LINT_VERSION := v2.15.0

CONDA := $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
LAB_TOOLS := $(TOOLS)/lab/.installed-$(firstword $(shell echo '$(CONDA_PACKAGES)' | cksum))
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build tools lint quick test clean

build: ## bin/rotator and bin/lab
	go build -o bin/ ./cmd/rotator ./integration/cmd/lab/...

tools: $(LAB_TOOLS) ## etcd, Kubernetes and moto for the lab, into .tools/

$(LAB_TOOLS):
	@test -n "$(CONDA)" || { \
		echo "The lab's programs come from conda-forge, and none of micromamba, mamba or conda is on PATH."; \
		echo "micromamba is one file and needs no root: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; \
		exit 1; }
	rm -rf $(TOOLS)/lab
	$(CONDA) create --yes --quiet --prefix $(TOOLS)/lab --override-channels --channel conda-forge $(CONDA_PACKAGES)
	touch $@

# Built from source, because a release binary refuses code for a newer Go than its own.
$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

lint: $(GOLANGCI_LINT) ## the compiler, go vet and golangci-lint, over tests too
	go build ./...
	go vet ./...
	$(GOLANGCI_LINT) run

quick: ## the tests that need no lab
	go test -short ./...

test: build tools ## every test
	go test -p 1 -timeout 60m ./...

clean:
	rm -rf bin dist
