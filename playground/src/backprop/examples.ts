// The menu of the Backprop view, from one neuron to a wrong rule.

export interface Example {
  title: string;
  code: string;
}

export const EXAMPLES: Record<string, Example> = {
  neuron: {
    title: "One neuron",
    code: `# One neuron. Change it, and press Run.
x = Value(2.0, requires_grad=False)
w = Value(-0.5)
b = Value(1.5)

y = (w * x + b).tanh()
y.backward()
`,
  },
  learning: {
    title: "A neuron learns",
    code: `# Press "Step downhill": the loss falls,
# and y moves towards its target of 1.
x = Value(2.0, requires_grad=False)
w = Value(-0.5)
b = Value(1.5)

y = (w * x + b).tanh()
loss = (y - 1) ** 2
loss.backward()
`,
  },
  formula: {
    title: "A bare formula",
    code: `# Type any formula. Each name becomes
# a leaf, and the graph follows as you type.
sigmoid(w*x + b) + 0.1*w^2
`,
  },
  paths: {
    title: "Where paths meet",
    code: `# a reaches y along three paths, and
# its gradient is their sum: 2a + 1.
a = Value(3.0)
y = a * a + a
y.backward()
`,
  },
  relu: {
    title: "A ReLU shuts the gate",
    code: `# Drag b down until z is below zero.
# Then no gradient gets back to w or b.
x = Value(1.0, requires_grad=False)
w = Value(0.8)
b = Value(0.5)

z = w * x + b
loss = (z.relu() - 2) ** 2
loss.backward()
`,
  },
  vanishing: {
    title: "A gradient vanishes",
    code: `# A sigmoid's slope is 0.25 at most, so
# the gradient shrinks at every one.
x = Value(1.0)
h = x
for _ in range(4):
    h = h.sigmoid()
h.backward()
`,
  },
  line: {
    title: "Fitting a line",
    code: `# Press "Step downhill" again and again:
# w goes to 2, and b goes to 1.
xs = np.array([-1.0, 0.0, 1.0, 2.0])
ys = np.array([-1.0, 1.0, 3.0, 5.0])
w = Value(0.0)
b = Value(0.0)

guess = w * xs + b
loss = nn.mse(guess, ys)
loss.backward()
`,
  },
  softmax: {
    title: "Softmax and cross-entropy",
    code: `# The gradient of the scores is p, less
# 1 for the right class, which is class 1.
scores = Value([2.0, 1.0, -1.0])
p = tg.softmax(scores)
loss = -p[1].log()
loss.backward()
`,
  },
  network: {
    title: "A network on XOR",
    code: `# Each weight has a slider, and a chain
# rule. Try steps at a rate of 0.3.
X = np.array([[0, 0], [0, 1],
              [1, 0], [1, 1]])
y = np.array([[0], [1], [1], [0]])
model = nn.MLP(2, [2, 1], seed=1)

loss = nn.mse(model(X), y)
loss.backward()
print(model(X).data.round(2))
`,
  },
  cut: {
    title: "A cut graph",
    code: `# .data is a plain number, so backward
# misses one of the two paths from w.
# "Gradient check" notices.
w = Value(3.0)
y = w * w.data
y.backward()
`,
  },
  wrong: {
    title: "A wrong rule",
    code: `# This rule has a slip. Open "Gradient
# check" to find it, and then mend it.
cube = tg.Op(
    "cube",
    lambda x: x**3,
    lambda g, out, x: g * 2 * x**2,
)
w = Value(0.8)
y = cube(w).tanh()
y.backward()
`,
  },
  mine: {
    title: "My own code",
    code: `# Write a formula, or Python. Value, tg,
# nn and np are imported already.
a*b + sin(a)
`,
  },
};
