"""Parts of Python's standard library that helpers use."""


def partial(function, *leading, **fixed):
    return lambda *rest, **keywords: function(*leading, *rest, **{**fixed, **keywords})


def reduce(function, items, *initial):
    total, *rest = *initial, *items
    for item in rest:
        total = function(total, item)
    return total


def filter(function, items):
    return (item for item in items if (item if function is None else function(item)))


def product(*columns, repeat=1):
    rows = [()]
    for column in [tuple(column) for column in columns] * repeat:
        rows = [(*row, item) for row in rows for item in column]
    return rows


def chain(*parts):
    return [item for part in parts for item in part]


def accumulate(items, func=lambda a, b: a + b, *, initial=None):
    totals = [] if initial is None else [initial]
    for item in items:
        totals.append(func(totals[-1], item) if totals else item)
    return totals


def permutations(items, r=None):
    items = tuple(items)
    places = product(range(len(items)), repeat=len(items) if r is None else r)
    return [tuple(items[i] for i in row) for row in places if len(set(row)) == len(row)]


def combinations(items, r):
    items = tuple(items)
    places = permutations(range(len(items)), r)
    return [tuple(items[i] for i in row) for row in places if list(row) == sorted(row)]


def getitem(container, key):
    return container[key]


def itemgetter(key, *more):
    return lambda value: tuple(value[one] for one in (key, *more)) if more else value[key]


def attrgetter(path, *more):
    def follow(value, path):
        return reduce(getattr, path.split("."), value)

    return lambda value: tuple(follow(value, one) for one in (path, *more)) if more else follow(value, path)


def copy(value, copy_item=lambda item: item):
    if isinstance(value, dict):
        return {key: copy_item(item) for key, item in value.items()}
    if isinstance(value, (list, set, tuple)):
        return type(value)(map(copy_item, value))
    if not (value is None or isinstance(value, (int, float, str))):
        raise TypeError("only numbers, strings and Python's own containers can be copied")
    return value


def deepcopy(value):
    return copy(value, deepcopy)


class SimpleNamespace:
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def hex(number):
    return f"{number:#x}"


def bin(number):
    return f"{number:#b}"


def format(value, style=""):
    return f"{value:{style}}"


def partition(text, separator):
    before, *after = text.split(separator, 1)
    return (before, separator, after[0]) if after else (text, "", "")


def rsplit(text, sep, maxsplit=-1):
    return [piece[::-1] for piece in reversed(text[::-1].split(sep[::-1], maxsplit))]


def fromkeys(keys, value=None):
    return {key: value for key in keys}  # noqa: C420 (this is dict.fromkeys)
