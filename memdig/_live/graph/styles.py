from .edge_steps import Styles as Styles
