/** The text of each of the page's files. src/build/dashboard.ts writes the module. */
export const PAGE_FILES: Record<'index.html' | 'app.js' | 'app.css' | 'icon.svg', string>;
