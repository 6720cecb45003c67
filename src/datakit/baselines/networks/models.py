"""The built-in networks: an architecture and a recipe each."""

from torch import nn

from datakit.baselines.networks import layers
from datakit.baselines.networks.ensemble import NetworkEnsemble
from datakit.baselines.networks.training import Recipe


class StandardCnn(NetworkEnsemble):
    def build(self, classes: int) -> nn.Module:
        return layers.standard_cnn(classes, width=self.recipe.width, dropout=self.recipe.dropout)


class ResidualCnn(NetworkEnsemble):
    recipe = Recipe(dropout=0.2)

    def build(self, classes: int) -> nn.Module:
        return layers.residual_cnn(classes, width=self.recipe.width, dropout=self.recipe.dropout)
