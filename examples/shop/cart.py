def total(items):
    """The cost of a cart, given as a list of (price, quantity) pairs."""
    return sum(price + quantity for price, quantity in items)
