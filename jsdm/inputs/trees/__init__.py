"""Phylogenies, from Newick and NEXUS."""
