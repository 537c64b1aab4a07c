"""Read, watch and merge the policy files."""
