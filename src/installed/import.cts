// Node's own `import()`, for code that runs in a bundle or under Jest, both of which replace it.
module.exports = (url: string) => import(url);
