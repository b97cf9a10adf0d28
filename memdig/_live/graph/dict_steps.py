from .edge_steps import EqualKeys as EqualKeys
from .edge_steps import as_attributes as as_attributes
from .edge_steps import in_split_dicts as in_split_dicts
