package preview
