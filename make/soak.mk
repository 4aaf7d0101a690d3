SOAK ?= 10m

.PHONY: soak
soak:
	go build -race -o .cache/race/hermes-acpd ./cmd/hermes-acpd
	SOAK=$(SOAK) HERMES_ACPD_BINARY=$(CURDIR)/.cache/race/hermes-acpd scripts/offline go test -tags soak -count 1 -timeout 0 -v ./test/soak
