"""AdaIN, the stylizer, style banks and corruptions."""
