"""From Evidence to fractions, intervals and checks of fit."""
