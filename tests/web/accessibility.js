// Checks that test_accessibility.py runs in a page. Each returns a list of problem descriptions.
(() => {
  const MIN_CONTRAST = 4.5; // WCAG 2.2 level AA, applied to large text too
  const CONTROLS = "a[href], button, input:not([type=hidden]), select, textarea, summary";

  const queryAll = (selector) => [...document.querySelectorAll(selector)];
  const isRendered = (element) => element.checkVisibility({ visibilityProperty: true }) && element.getClientRects().length > 0;
  const listAncestors = (element) => (element ? [element, ...listAncestors(element.parentElement)] : []);
  const describe = (element) =>
    listAncestors(element).slice(0, 3).reverse().map((node) => [node.localName, ...node.classList].join(".")).join(" > ");

  // Return the rendered elements that match `selector`, without those whose markup repeats an earlier one's.
  function queryDistinct(selector) {
    const STYLING_ATTRIBUTES = ["class", "type", "aria-current", "tabindex"];
    const getKey = (element) =>
      listAncestors(element).map((node) => [node.localName, ...STYLING_ATTRIBUTES.map((name) => node.getAttribute(name))]) +
      [...iterateTextParts(element)].map(String);
    return [...new Map(queryAll(selector).filter(isRendered).map((element) => [getKey(element), element])).values()];
  }

  // A canvas converts every CSS colour syntax to sRGB.
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const parsedColors = new Map();
  function parseColor(text) {
    if (!parsedColors.has(text)) {
      canvas.clearRect(0, 0, 1, 1);
      canvas.fillStyle = text;
      canvas.fillRect(0, 0, 1, 1);
      const [red, green, blue, alpha] = canvas.getImageData(0, 0, 1, 1).data;
      parsedColors.set(text, [red * alpha, green * alpha, blue * alpha, 255 * alpha].map((value) => value / 255 ** 2));
    }
    return parsedColors.get(text); // premultiplied by alpha, from 0 to 1
  }

  const compositeOver = (top, bottom) => top.map((value, index) => value + bottom[index] * (1 - top[3]));

  // Return the displayed colour of `color` painted in `styles[0]`, given the styles of it and its ancestors.
  function computeDisplayedColor(color, styles) {
    for (const style of styles) {
      color = compositeOver(color, parseColor(style.backgroundColor)).map((value) => value * style.opacity);
    }
    return compositeOver(color, parseColor(matchMedia("(prefers-color-scheme: dark)").matches ? "#121212" : "#fff"));
  }

  function computeLuminance(color) {
    const [red, green, blue] = color.map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  // Yield null if `element` has text of its own, and the name of each of its pseudo-elements that has text.
  function* iterateTextParts(element) {
    const hasWords = (text) => /[\p{L}\p{N}]/u.test(text);
    const isField = element.matches("select, textarea, input:not([type=checkbox], [type=radio])");
    if (isField || [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && hasWords(node.data))) yield null;
    if (element.placeholder) yield "::placeholder";
    for (const pseudo of ["::before", "::after"]) {
      const { content } = getComputedStyle(element, pseudo);
      if (content.startsWith('"') && hasWords(content)) yield pseudo;
    }
  }

  function findLowContrast() {
    for (const animation of document.getAnimations()) animation.cancel();
    const problems = [];
    for (const element of queryDistinct("body *:not(:disabled, option, svg *)")) {
      if (!element.checkVisibility({ opacityProperty: true })) continue;
      for (const pseudo of iterateTextParts(element)) {
        const styles = listAncestors(element).map((node) => getComputedStyle(node));
        if (pseudo) styles.unshift(getComputedStyle(element, pseudo));
        const luminances = [styles[0].color, "transparent"].map((color) =>
          computeLuminance(computeDisplayedColor(parseColor(color), styles)),
        );
        const ratio = (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
        if (ratio < MIN_CONTRAST) problems.push(`contrast of ${ratio.toFixed(2)} in ${describe(element)}${pseudo ?? ""}`);
      }
    }
    return problems;
  }

  function findOverflow() {
    const { clientWidth, scrollWidth } = document.documentElement;
    const isScrollable = (node) => /auto|scroll/.test(getComputedStyle(node).overflowX) && node.scrollWidth > node.clientWidth;
    const isCutOff = (element) => {
      const { left, right } = element.getBoundingClientRect();
      return (left < -1 || right > clientWidth + 1) && !listAncestors(element).some(isScrollable);
    };
    const problems = queryAll(CONTROLS).filter(isRendered).filter(isCutOff).map((element) => `off the screen: ${describe(element)}`);
    return scrollWidth > clientWidth ? [`the page is ${scrollWidth} pixels wide`, ...problems] : problems;
  }

  // The pages allow a break anywhere, for long addresses. A short word that breaks has too narrow a box.
  function findBrokenWords() {
    const [walker, range, problems] = [document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), new Range(), []];
    while (walker.nextNode()) {
      for (const { 0: word, index } of walker.currentNode.data.matchAll(/(?<!\S)[A-Za-z]{2,12}(?!\S)/g)) {
        range.setStart(walker.currentNode, index);
        range.setEnd(walker.currentNode, index + word.length);
        const lineTops = new Set([...range.getClientRects()].filter((box) => box.width).map((box) => box.top));
        const element = walker.currentNode.parentElement;
        if (lineTops.size > 1 && isRendered(element) && !element.closest(".unseen, .skip")) problems.push(`broken word in ${describe(element)}`);
      }
    }
    return problems;
  }

  const findLayoutProblems = () => [...findOverflow(), ...findBrokenWords(), ...findKeyboardProblems()];

  function hasName(element) {
    const labels = [...(element.labels ?? []), ...(element.ariaLabelledByElements ?? [])];
    const texts = [element.ariaLabel, element.title, element.querySelector("img")?.alt, ...labels.map((label) => label.textContent)];
    return [...texts, element.matches("select") ? "" : element.textContent].some((text) => text?.trim());
  }

  // Call after a key press, so that the browser draws the focus as it does for a keyboard user.
  function findKeyboardProblems() {
    const hasOutline = (node) => getComputedStyle(node).outlineStyle !== "none" && parseFloat(getComputedStyle(node).outlineWidth) > 0;
    const unnamed = queryAll(CONTROLS).filter((element) => isRendered(element) && !hasName(element));
    const problems = unnamed.map((element) => `no name: ${describe(element)}`);
    // The parts of an image are no controls: a chart's bars are mouse shortcuts for the transcript's date field.
    for (const element of queryDistinct(`:is(${CONTROLS}):not(:disabled, [role=img] *)`)) {
      element.focus({ preventScroll: true });
      // keys.js takes the rows of a scrolling pane out of the Tab order while they are out of view.
      if (document.activeElement !== element || (element.tabIndex < 0 && !element.closest(".scroller, #chats"))) {
        problems.push(`not reachable by Tab: ${describe(element)}`);
      } else if (!listAncestors(element).some((node) => hasOutline(node) && node.checkVisibility({ opacityProperty: true }))) {
        problems.push(`no visible focus: ${describe(element)}`);
      }
    }
    for (const element of queryAll("body *").filter(isRendered)) {
      const isClickable = getComputedStyle(element).cursor === "pointer";
      if (isClickable && !element.closest(`${CONTROLS}, label, [tabindex]`)) problems.push(`only for a mouse: ${describe(element)}`);
    }
    return problems;
  }

  function openAllDetails() {
    for (const details of queryAll("details")) Object.assign(details, { name: "", open: true });
  }

  window.accessibility = { findLowContrast, findLayoutProblems, openAllDetails };
})();
