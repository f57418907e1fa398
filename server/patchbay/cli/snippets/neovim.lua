-- Patchbay for Neovim 0.11 or later. Save this as ~/.config/nvim/plugin/patchbay.lua
vim.lsp.config("patchbay", { cmd = { "@PROGRAM@", "@ARGUMENTS@" }, root_markers = { ".git" } })
vim.lsp.enable("patchbay")
