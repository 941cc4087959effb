from cart import total


def test_total():
    assert total([(5, 2), (3, 4)]) == 22


def test_empty_cart_is_free():
    assert total([]) == 0
