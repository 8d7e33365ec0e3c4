"""A forward and a backward pass, told one step at a time.

The page computes nothing. A step names the boxes and arrows to light, and carries `rows` of cards
to show: a card is a caption and an amount, and a string between cards is a sign.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator

import numpy as np

from ...engine import ops
from ...engine.arrays import Data
from ...engine.provenance import is_declared
from ...engine.value import Value
from ...structure.backward_pass import rule_result
from ...structure.formula import rule_formula, slope_formula, symbol
from ...support.text import number, shape_text
from ..graph import labels
from ..graph.folding import Box
from ..graph.scene import Arrow, Scene
from ..style import printable, shortened
from .amounts import Json, joint_amount

_MOST_CARDS = 6


class Story:
    """All that the page needs to know about `scene`, as `.data()`."""

    def __init__(self, scene: Scene, summed: bool) -> None:
        """`summed` says that the root is a tensor, whose sum is what gets differentiated."""
        self.scene = scene
        self.top = f"sum({scene.name(scene.root)})" if summed else scene.name(scene.root)
        self.box_number = {box: i for i, box in enumerate(scene.boxes)}
        self.arrow_number = {arrow: i for i, arrow in enumerate(scene.arrows)}
        written = [
            box.last.source for box in scene.boxes if box.kind == "op" or is_declared(box.last)
        ]
        files = list(dict.fromkeys(line.path for line in written))
        self.lines = sorted(set(written), key=lambda line: (files.index(line.path), line.number))
        self._amounts: dict[str, int] = {}  # each is sent once, however often it is shown

    def data(self) -> Json:
        with np.errstate(all="ignore"):
            steps = [self._start(), *self._forward(), *self._backward(), self._end()]
            boxes = [self._box(box) for box in self.scene.boxes]
        return {
            "steps": steps,
            "boxes": boxes,
            "amounts": [json.loads(text) for text in self._amounts],
            "code": [[printable(str(x)), printable(shortened(x.text, 200))] for x in self.lines],
        }

    # Pieces.

    def _sent(self, shown: Json) -> int:
        return self._amounts.setdefault(json.dumps(shown), len(self._amounts))

    def _card(self, caption: str, parts: list[Data], **flags: bool | str) -> Json:
        return {"caption": caption, "amount": self._sent(joint_amount(parts)), **flags}

    def _name(self, box: Box) -> str:
        results = self.scene.results(box)
        return labels.title(self.scene, box) if results[1:] else self.scene.name(results[0])

    def _gradient_name(self, box: Box) -> str:
        if self.scene.results(box)[1:]:
            return f"∂{self.top}/∂({self._name(box)})"
        return f"∂{self.top}/∂{self._name(box)}"

    def _line(self, node: Value) -> int | None:
        return self.lines.index(node.source) if node.source in self.lines else None

    def _box(self, box: Box) -> Json:
        scene, gradients = self.scene, labels.gradients_of(self.scene, box)
        return {
            "title": labels.title(scene, box),
            "computed": box.kind == "op",
            "value": self._sent(joint_amount(labels.numbers_of(scene, box))),
            "gradient": self._sent(joint_amount(gradients)) if gradients else None,
            "line": self._line(box.last),
        }

    # Steps.

    def _start(self) -> Json:
        return {
            "phase": "start",
            "title": f"How {self.scene.name(self.scene.root)} is computed, and then its gradients",
            "rows": [],
            "note": "Only the parameters (yellow) and inputs (blue) have values so far. Press Next "
            "or the → key. Drag to pan, scroll to zoom, and click a box to look inside it.",
        }

    def _forward(self) -> Iterator[Json]:
        scene = self.scene
        for box in scene.boxes:
            if box.kind != "op":
                continue
            node, arrows = box.last, scene.arrows_into[box]
            if box.folded or len(node.inputs) > _MOST_CARDS:
                sources = list(dict.fromkeys(arrow.source for arrow in arrows))
                given = [(self._name(x), labels.numbers_of(scene, x)) for x in sources]
            else:
                pairs = zip(node.inputs, node.saved, strict=True)
                given = [(scene.term(x, node).text, [seen]) for x, seen in pairs]
            cards = [self._card(name, parts) for name, parts in given[:_MOST_CARDS]]
            result = self._card(self._name(box), labels.numbers_of(scene, box), asked=True)
            step = {
                "phase": "forward",
                "box": self.box_number[box],
                "arrows": [self.arrow_number[arrow] for arrow in arrows],
                "line": self._line(node),
                "rows": [[*cards, *["…"] * (len(given) > _MOST_CARDS), "→", result]],
            }
            if box.folded:
                step["title"] = labels.title(scene, box)
                step["note"] = f"Folded, so it runs in one step: {labels.contents(scene, box)[-1]}."
            else:
                step["title"] = f"{scene.name(node)} = {scene.formula(node, 90)}"
                step |= _question(scene.name(node), node.raw, [*node.saved])
            yield step

    def _backward(self) -> Iterator[Json]:
        scene = self.scene
        if scene.root not in scene.grads:
            return
        root, seed = scene.box_of[scene.root], [scene.grads[scene.root]]
        is_one = bool(np.all(seed[0] == 1))
        yield {
            "phase": "backward",
            "title": f"Start at {self.top}",
            "box": self.box_number[root],
            "target": self.box_number[root],
            "line": self._line(scene.root),
            "rows": [[self._card(self._gradient_name(root), seed, gradient=True)]],
            "sum": self._sent(joint_amount(seed)),
            "sumText": labels.gradient_text(seed),
            "complete": True,
            "note": f"{self.top} changes exactly as fast as itself, so its gradient is 1."
            if is_one
            else "The backward pass starts from the gradient that it was given.",
        }
        arrived: dict[Box, list[Arrow]] = {}
        for box in reversed(scene.boxes):
            for arrow in scene.arrows_into[box]:
                if arrow.flow:
                    arrived.setdefault(arrow.source, []).append(arrow)
                    yield self._along(arrow, arrived[arrow.source])

    def _along(self, arrow: Arrow, arrived: list[Arrow]) -> Json:
        """The step back along `arrow`, the latest of those that have `arrived` at its source."""
        scene, source = self.scene, arrow.source
        row, note, question = self._chain_rule(arrow)
        rows = [row]
        so_far = _total(arrived)
        uses = sum(bool(other.flow) for other in scene.arrows_from[source])
        complete, name = len(arrived) == uses, self._gradient_name(source)
        if len(arrived) > 1:
            earlier = self._card("sum so far", _total(arrived[:-1]), gradient=True)
            caption = name if complete else "new sum"
            total = self._card(caption, so_far, gradient=True, asked=True)
            rows.append([earlier, "+", row[-1], "=", total])
        if uses == 1:
            ending = f"No other path leads back to {self._name(source)}, so this is {name}."
        else:
            state = "the sum is complete" if complete else "the sum goes on"
            ending = (
                f"{uses} paths meet at {self._name(source)}, and their contributions add."
                f" This is number {len(arrived)}: {state}."
            )
        if complete and (source.part or any(node.hooks for node in source.nodes)):
            summed, so_far = so_far, labels.gradients_of(scene, source)
            if joint_amount(summed) != joint_amount(so_far):
                caption = "with the uses inside it" if source.part else "after its hook"
                rows.append([self._card(caption, so_far, gradient=True, asked=True)])
                ending = ""
        return {
            "phase": "backward",
            "title": f"From {labels.title(scene, arrow.user)} back to {self._name(source)}",
            "box": self.box_number[arrow.user],
            "target": self.box_number[source],
            "arrows": [self.arrow_number[arrow]],
            "line": self._line(arrow.user.last),
            "rows": rows,
            "sum": self._sent(joint_amount(so_far)),
            "sumText": labels.gradient_text(so_far),
            "complete": complete,
            "note": f"{note} {ending}".strip(),
            **question,
        }

    def _chain_rule(self, arrow: Arrow) -> tuple[list[Json | str], str, Json]:
        """upstream × local = contribution, as far as `arrow` has each; a note; a question."""
        scene, shares = self.scene, _total([arrow])
        gradients = labels.gradients_of(scene, arrow.user)
        caption = f"upstream {self._gradient_name(arrow.user)}"
        upstream = self._card(caption, gradients, gradient=True)
        contribution = self._card("contribution", shares, gradient=True, asked=True)
        if not arrow.is_one_edge:
            return [upstream, "→", contribution], "Folded, so many edges go in one step.", {}

        node, i = arrow.uses[0]
        if isinstance(node.op, ops.Join):
            question = _question("the contribution", shares[0], gradients)
            note = f"Input {i} of {node.op.name} takes back its own piece of the upstream gradient."
            return [upstream, "→", contribution], note, question

        out, inputs = symbol(scene.name(node)), [scene.term(x, node) for x in node.inputs]
        question = _question("the contribution", shares[0], [*gradients, *node.saved])
        note = ""
        if np.shape(rule_result(node, i, gradients[0])) != np.shape(shares[0]):
            note = f"{inputs[i].text} was broadcast, so that is summed back to its shape."
        if arrow.local is None:
            rule = rule_formula(node, i, symbol("upstream"), out, inputs).text
            note = f"The op's rule gives: {printable(shortened(rule, 120))}. {note}"
            return [upstream, "→", contribution], note, question

        slope = printable(shortened(slope_formula(node, i, out, inputs).text, 60))
        caption = f"local ∂{out.text}/∂{inputs[i].text}"
        local = self._card(caption, [arrow.local], asked=True, formula=slope)
        if np.any((np.asarray(gradients[0]) == 0) & ~np.isfinite(arrow.local)):
            note = "A gradient of zero passes back zero, whatever the slope."
        return [upstream, "×", local, "=", contribution], note, question

    def _end(self) -> Json:
        scene = self.scene
        found = [box for box in scene.boxes if box.kind == "parameter"]
        cards = [
            self._card(self._gradient_name(box), gradients, gradient=True)
            for box in found
            if (gradients := labels.gradients_of(scene, box))
        ]
        return {
            "phase": "done",
            "title": "Every parameter has its gradient" if cards else "There is no backward pass",
            "rows": [cards],
            "note": f"Each says how fast {self.top} changes with that parameter. The darker and "
            "wider an arrow, the larger the gradient that it carried."
            if cards
            else f"{self.top} is a constant: nothing behind it takes a gradient.",
        }


def _total(arrows: list[Arrow]) -> list[Data]:
    """The running sum at each node that `arrows` bring a gradient to."""
    sums: dict[Value, Data] = {}
    for arrow in arrows:
        for node, share in arrow.flow.items():
            sums[node] = sums[node] + share if node in sums else share
    return [sums[node] for node in sorted(sums, key=lambda node: node.serial)]


def _question(what: str, x: Data, given: list[Data]) -> Json:
    """The number; of a small tensor its first number; of a large one its shape."""
    if np.ndim(x) and not all(not np.ndim(y) or labels.is_small(y) for y in [x, *given]):
        answer = shape_text(x.shape)
        return {"question": f"What shape has {what}?", "answer": answer, "shape": x.shape}
    first = float(np.ravel(x)[0])
    question = f"What is the first number of {what}?" if np.ndim(x) else f"What is {what}?"
    exact = {"exact": first} if math.isfinite(first) else {}
    return {"question": question, "answer": number(first), **exact}
