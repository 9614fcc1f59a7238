"""Users' tables, trees and pedigrees, turned into labelled arrays."""
