import { useEffect, useRef } from "preact/hooks";
import type { Pen } from "./painting.ts";

/** A canvas that `paint` fills in CSS pixels, on the next frame after each render or resize. */
export function useCanvas(paint: (pen: Pen, width: number, height: number) => void) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const latest = useRef({ paint, isDue: false });
  latest.current.paint = paint;

  function repaint() {
    if (latest.current.isDue) return;
    latest.current.isDue = true;
    requestAnimationFrame(() => {
      latest.current.isDue = false;
      const pen = canvas.current?.getContext("2d");
      if (!pen) return;
      const { clientWidth: width, clientHeight: height } = pen.canvas;
      pen.canvas.width = Math.round(width * devicePixelRatio);
      pen.canvas.height = Math.round(height * devicePixelRatio);
      pen.scale(devicePixelRatio, devicePixelRatio);
      latest.current.paint(pen, width, height);
    });
  }

  repaint();
  useEffect(() => {
    const observer = new ResizeObserver(repaint);
    if (canvas.current) observer.observe(canvas.current);
    document.fonts.ready.then(repaint);
    return () => observer.disconnect();
  }, []);
  return canvas;
}
