from . import datasets as datasets
from .engine import Control as Control
from .errors import JsdmError as JsdmError
from .errors import JsdmWarning as JsdmWarning
from .factor import factor_analysis as factor_analysis
from .factor import gfa as gfa
from .factor import pca as pca
from .factor import select_rank as select_rank
from .factor import simulate_groups as simulate_groups
from .formula import parse_formula as parse_formula
from .inputs.pedigrees.pedigree import read_pedigree as read_pedigree
from .inputs.space.mesh import Mesh as Mesh
from .inputs.space.mesh import make_mesh as make_mesh
from .inputs.tables.read import read_table as read_table
from .inputs.tables.reshape import to_long as to_long
from .inputs.trees.tree import Tree as Tree
from .inputs.trees.tree import read_tree as read_tree
from .inputs.trees.tree import read_trees as read_trees
from .model import Model as Model
from .model import fit as fit
from .results.fit import Fit as Fit
from .selection.anova.test import anova as anova
from .selection.crossval.validate import cross_validate as cross_validate
from .selection.pooling.rubin import pool as pool
from .selection.pooling.trees import fit_trees as fit_trees
from .selection.rank.select import select_lv as select_lv

__version__: str
