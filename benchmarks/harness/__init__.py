"""What the benchmarks share: the race, the rig that nbgate runs on, and the rivals' installs."""
