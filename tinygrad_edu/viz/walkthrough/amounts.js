// Cards: a caption over a number or a heat map. All text goes in as text, never as markup.

function element(tag, className = "", ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

// A shade is a letter from "a", the most negative, through "m" for zero to "y"; "!" is inf or nan.
function shadeColour(letter, strongest) {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
  if (letter === "!") return colour("--ink");
  const level = (letter.charCodeAt(0) - "m".charCodeAt(0)) / 12;
  const opacity = Math.round(255 * strongest * Math.abs(level));
  return colour(level < 0 ? "--negative" : "--positive") + opacity.toString(16).padStart(2, "0");
}

function writtenHeatMap({ cells, shades }) {
  const table = element("table", "heat");
  cells.forEach((row, i) => {
    const tableRow = table.insertRow();
    row.forEach((text, j) => {
      const cell = element("td", shades[i][j] === "!" ? "alarm" : "", text);
      if (shades[i][j] !== "!") cell.style.background = shadeColour(shades[i][j], 0.5);
      tableRow.append(cell);
    });
  });
  return table;
}

function paintedHeatMap({ shades }) {
  const canvas = element("canvas", "heat");
  [canvas.width, canvas.height] = [shades[0].length, shades.length];
  canvas.style.setProperty("--columns", canvas.width);
  canvas.style.setProperty("--rows", canvas.height);
  canvas.title = "Blue is positive, orange negative, black inf or nan";
  const brush = canvas.getContext("2d");
  shades.forEach((row, i) => [...row].forEach((letter, j) => {
    brush.fillStyle = shadeColour(letter, 1);
    brush.fillRect(j, i, 1, 1);
  }));
  return canvas;
}

function card(caption, amount, isGradient) {
  const made = element("div", isGradient ? "card gradient" : "card");
  made.append(element("div", "caption", caption));
  if (!amount.shades) {
    made.append(element("div", /^-?(inf|nan)$/.test(amount.text) ? "number alarm" : "number", amount.text));
  } else if (amount.cells) {
    made.append(writtenHeatMap(amount), element("div", "about", amount.text));
  } else {
    const about = [amount.text, amount.about].map((text) => element("div", "about", text));
    made.append(paintedHeatMap(amount), ...about);
  }
  return made;
}
