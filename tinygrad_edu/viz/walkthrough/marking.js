// Reading what a student typed, and marking it.

const TOLERANCE = 0.02; // how far off, as a fraction of the answer, a guess may be

// The value of arithmetic such as "1/3" or "1 - 0.9993²", or NaN.
function calculate(text) {
  const tokens = text.match(/(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|./g) ?? [];
  const take = (sign) => tokens[0] === sign && tokens.shift();
  const atom = () => {
    if (!take("(")) return parseFloat(tokens.shift());
    const inside = sum();
    return take(")") ? inside : NaN;
  };
  const power = () => {
    if (take("-")) return -power();
    take("+");
    const base = atom();
    return take("^") ? base ** power() : base;
  };
  const product = () => {
    let value = power();
    while (["*", "/"].includes(tokens[0])) value = tokens.shift() === "*" ? value * power() : value / power();
    return value;
  };
  const sum = () => {
    let value = product();
    while (["+", "-"].includes(tokens[0])) value = tokens.shift() === "+" ? value + product() : value - product();
    return value;
  };
  const value = sum();
  return tokens.length ? NaN : value;
}

// The ways to read a guess. "1,500" is 1500 in some countries and 1.5 in others, so both count.
function readings(guess) {
  const text = guess.toLowerCase().replaceAll("²", "^2").replaceAll("³", "^3").normalize("NFKC")
    .replace(/[−–]/g, "-").replaceAll("**", "^").replace(/[×·x]/g, "*")
    .replace(/(\d)[ '’_](?=\d{3}(?!\d))/g, "$1");
  if (/\d\s+\d/.test(text)) return [];
  const withoutGroups = (mark) =>
    text.replace(new RegExp(`(?<![\\d.,])[1-9]\\d{0,2}([${mark}]\\d{3})+(?!\\d)`, "g"), (x) => x.replaceAll(mark, ""));
  const decimalComma = (text.includes(",") ? withoutGroups(".") : text).replaceAll(",", ".");
  return [withoutGroups(","), decimalComma].map((reading) => reading.replace(/\s/g, ""));
}

// Whether `typed` is `exact`, rounded to two or more significant digits.
function isRounding(typed, exact) {
  return [2, 3].some((digits) => Number(exact.toPrecision(digits)) === typed);
}

// A verdict, or null if the guess is no answer at all. `slack` is how far the answer moves when it
// is worked from the rounded numbers on the screen.
function mark(guess, { shape, exact, slack = 0, answer }) {
  const verdict = (right) =>
    right ? { text: `Right: ${answer}.` } : { text: `Not quite: it is ${answer}, not ${guess}.`, wrong: true };
  if (shape) return /\d/.test(guess) ? verdict(guess.match(/\d+/g).join() === shape.join()) : null;
  const word = guess.toLowerCase().replace("−", "-").replace(/∞|infinity/, "inf").replace("+", "");
  if (/^-?(inf|nan)$/.test(word)) return verdict(word === answer);
  const values = readings(guess).map(calculate).filter((value) => !Number.isNaN(value));
  if (!values.length) return null;
  if (exact === undefined) return verdict(values.some((x) => `${x}`.replace("Infinity", "inf") === answer));
  const isWithin = (room) => values.some((x) => Math.abs(x - exact) <= TOLERANCE * Math.abs(exact) + room);
  if (isWithin(0) || values.some((x) => isRounding(x, exact))) return verdict(true);
  if (isWithin(slack)) return { text: `Right, from the rounded numbers shown. Unrounded, it is ${answer}.` };
  return verdict(false);
}
