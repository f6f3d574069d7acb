"""The commands of the PRISM authors' release, run by prism_nb."""
