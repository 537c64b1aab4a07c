// Runs in the notebook's page. It takes the card's code from the server, so that the card always
// matches the API that it talks to, whatever version of nbgate the kernel has.

function stylesheet(href) {
  if (document.getElementById("nbgate-card-style")) return Promise.resolve();
  return new Promise((resolve) => {
    const link = document.createElement("link");
    Object.assign(link, { id: "nbgate-card-style", rel: "stylesheet", href });
    link.onload = link.onerror = resolve;
    document.head.append(link);
  });
}

async function render({ model, el }) {
  const id = model.get("confirmation_id");
  try {
    const { baseUrl, token } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
    const folder = new URL(`${baseUrl}static/nbgate/`, location.href);
    const [{ Card }, { Api }] = await Promise.all([
      import(`${folder}card.js`),
      import(`${folder}api.js`),
      stylesheet(`${folder}card.css`),
    ]);
    const card = new Card(new Api(baseUrl, token), id, { inCell: true });
    el.append(card.element);
    return () => card.dispose();
  } catch (error) {
    el.textContent = `The card cannot reach the server (${error.message}). ` +
      `See it with "jupyter nbgate pending ${id}", then approve or reject it there.`;
  }
}

export default { render };
