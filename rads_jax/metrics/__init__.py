"""How good a model's answers and abstentions are."""
