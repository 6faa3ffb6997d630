"""AdaIN, the stylizer and style banks."""
