from .edge_steps import SecondLook as SecondLook
from .edge_steps import item_edges as item_edges
