import { palette } from "../theme.ts";
import { Button } from "../ui/controls.tsx";
import { tool } from "./drawing.ts";
import { MARKERS } from "./painting.ts";
import { DRAWING_COLOURS } from "./settings.ts";
import { change, chosen } from "./situation.ts";

export function DrawingTools() {
  const choose = (wanted: typeof tool.value) => ({
    pressed: tool.value === wanted,
    onClick: () => (tool.value = wanted),
  });
  return (
    <div class="tools">
      {MARKERS.slice(0, DRAWING_COLOURS).map(({ sign }, k) => (
        <Button key={sign} class="bare" label={`Draw class ${k}`} {...choose(k)}>
          <span style={{ color: palette.value.classes[k] }}>{sign}</span>
        </Button>
      ))}
      <Button icon="eraser" label="Erase points" {...choose("erase")} />
      <Button icon="pointer" label="Pick an example" {...choose("pick")} />
      <Button
        disabled={!chosen.value.points.length}
        onClick={() => confirm("Remove all the points?") && change({ points: [] })}
      >
        Clear
      </Button>
    </div>
  );
}
