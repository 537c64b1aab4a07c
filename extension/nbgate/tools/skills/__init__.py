"""Agent Skills: folders of instructions and scripts that a model loads when it needs them."""
