PLATFORMS := linux/amd64 linux/arm64 darwin/arm64 darwin/amd64 windows/amd64

.PHONY: dist test-deploy test-systemd

# make dist PLATFORMS=linux/amd64
dist: build vsix
	rm -rf dist
	for platform in $(PLATFORMS); do BINARY=$(BINARY) scripts/dist $$platform dist || exit; done
	cp $(VSIX) dist
	cd dist && sha256sum -- * >SHA256SUMS

test-deploy: build
	scripts/install-deploy
	$(OFFLINE) go test -tags deploy -count 1 ./test/deploy

# The units under a real systemd, in an emulated machine. It takes minutes, so CI leaves it out.
test-systemd: build .cache/hermes/installed
	BINARY=$(BINARY) scripts/systemd-vm
