.PHONY: editor-tools-lsp editor-tools-large

# Neovim, Helix and tmux.
editor-tools-lsp:
	scripts/install-editor terminal

# Emacs and Zed: several gigabytes.
editor-tools-large:
	scripts/install-editor emacs zed
