const url = new URL("openapi.json", location.origin + location.pathname).href;
SwaggerUIBundle({ url, dom_id: "#docs", validatorUrl: null });
