"""Right engines as students write them, as text, so that a test can type a mistake into one."""

DERIVED = """
    def __neg__(self): return self * -1
    def __sub__(self, other): return self + (-other)
    def __truediv__(self, other): return self * other**-1
    def __radd__(self, other): return self + other
    def __rmul__(self, other): return self * other
    def __rsub__(self, other): return other + (-self)
    def __rtruediv__(self, other): return other * self**-1
    def sigmoid(self):
        e = self.exp()
        return e / (e + 1)
"""

CLOSURES = """
class Value:
    def __init__(self, data, children=()):
        self.data, self.grad, self.children = data, 0.0, set(children)
        self.push = lambda: None
    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        total = Value(self.data + other.data, (self, other))
        def push():
            self.grad += total.grad
            other.grad += total.grad
        total.push = push
        return total
    def __mul__(self, other):
        other = Value(other) if not isinstance(other, Value) else other
        product = Value(self.data * other.data, (self, other))
        def push():
            self.grad += other.data * product.grad
            other.grad += self.data * product.grad
        product.push = push
        return product
    def __pow__(self, n):
        assert isinstance(n, (int, float))
        power = Value(self.data**n, (self,))
        def push(): self.grad += n * self.data ** (n - 1) * power.grad
        power.push = push
        return power
    def exp(self):
        e = Value(math.exp(self.data), (self,))
        def push(): self.grad += e.data * e.grad
        e.push = push
        return e
    def tanh(self):
        t = Value(math.tanh(self.data), (self,))
        def push(): self.grad += (1 - t.data**2) * t.grad
        t.push = push
        return t
    def relu(self):
        r = Value(max(self.data, 0), (self,))
        def push(): self.grad += (self.data > 0) * r.grad
        r.push = push
        return r
"""

LOCAL_GRADIENTS = """
def lifted(x): return x if isinstance(x, Value) else Value(x)
class Value:
    def __init__(self, data, *links):
        self.data, self.grad, self.links = data, 0.0, links
        self.children = [child for child, _ in links]
    def push(self):
        for child, local in self.links: child.grad += local * self.grad
    def __add__(self, other):
        other = lifted(other)
        return Value(self.data + other.data, (self, 1), (other, 1))
    def __mul__(self, other):
        other = lifted(other)
        return Value(self.data * other.data, (self, other.data), (other, self.data))
    def __pow__(self, n): return Value(self.data**n, (self, n * self.data ** (n - 1)))
    def exp(self): return Value(math.exp(self.data), (self, math.exp(self.data)))
    def log(self): return Value(math.log(self.data), (self, 1 / self.data))
    def tanh(self): return Value(math.tanh(self.data), (self, 1 - math.tanh(self.data) ** 2))
"""

# One function makes every op, none is derived, and a gradient is None until something arrives.
TABLE = """
def op(f, *slopes):
    def method(*inputs):
        inputs = [x if isinstance(x, Value) else Value(x) for x in inputs]
        out = Value(f(*(x.data for x in inputs)))
        out.children, out.slopes = inputs, slopes
        return out
    return method
class Value:
    def __init__(self, data):
        self.data, self.grad, self.children, self.slopes = numpy.float32(data), None, [], []
    def push(self):
        for x, slope in zip(self.children, self.slopes):
            x.grad = (x.grad or 0) + slope(*(x.data for x in self.children)) * self.grad
    __add__ = __radd__ = op(lambda a, b: a + b, lambda a, b: 1, lambda a, b: 1)
    __mul__ = __rmul__ = op(lambda a, b: a * b, lambda a, b: b, lambda a, b: a)
    __sub__ = op(lambda a, b: a - b, lambda a, b: 1, lambda a, b: -1)
    __truediv__ = op(lambda a, b: a / b, lambda a, b: 1 / b, lambda a, b: -a / b**2)
    __abs__ = op(abs, numpy.sign)
    sin = op(math.sin, math.cos)
    cos = op(math.cos, lambda a: -math.sin(a))
    sqrt = op(math.sqrt, lambda a: 0.5 / math.sqrt(a))
"""

BARE = """
class Value:
    def __init__(self, data, children=(), slopes=()):
        self.data, self.grad, self.children, self.slopes = data, 0, children, slopes
    def push(self):
        for x, slope in zip(self.children, self.slopes): x.grad += slope * self.grad
    def __add__(self, b): return Value(self.data + b.data, (self, b), (1, 1))
    def __mul__(self, b): return Value(self.data * b.data, (self, b), (b.data, self.data))
"""

SORTED = """
    def backward(self):
        order, visited = [], set()
        def visit(node):
            if node not in visited:
                visited.add(node)
                for child in node.children: visit(child)
                order.append(node)
        visit(self)
        self.grad = 1.0
        for node in reversed(order): node.push()
"""

KAHN = """
    def backward(self):
        users, stack = {self: 0}, [self]
        while stack:
            for child in stack.pop().children:
                if child not in users: stack.append(child)
                users[child] = users.get(child, 0) + 1
        self.grad, ready = 1.0, [self]
        while ready:
            node = ready.pop()
            node.push()
            for child in node.children:
                users[child] -= 1
                if users[child] == 0: ready.append(child)
"""

PATH_BY_PATH = """
    def backward(self, upstream=1.0):
        self.grad += upstream
        for child, local in self.links: child.backward(local * upstream)
"""

# Wrong walks.

RECURSIVE = """
    def backward(self, is_root=True):
        if is_root: self.grad = 1.0
        self.push()
        for child in self.children: child.backward(False)
"""

BREADTH_FIRST = """
    def backward(self):
        self.grad, queue = 1.0, [self]
        for node in queue:
            node.push()
            queue += [x for x in dict.fromkeys(node.children) if x not in queue]
"""

DEPTH_FIRST = """
    def backward(self):
        self.grad, visited = 1.0, set()
        def visit(node):
            visited.add(node)
            node.push()
            for child in node.children:
                if child not in visited: visit(child)
        visit(self)
"""


def engine(source, *mistakes):
    """The class, with each (right, wrong) pair of texts swapped."""
    for right, wrong in mistakes:
        assert right in source
        source = source.replace(right, wrong)
    names = {}
    exec(compile("import math, numpy\n" + source, "student.py", "exec"), names)
    return names["Value"]
