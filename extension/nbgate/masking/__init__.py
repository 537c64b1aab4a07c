"""Find secrets and private values in text, and put masks in their place."""
