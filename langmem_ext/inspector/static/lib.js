// Preact, with templates in place of JSX. What goes into one only ever becomes text, never HTML.

export const html = htm.bind(preact.h);
export const { render } = preact;
export const { useEffect, useLayoutEffect, useRef, useState } = preactHooks;

export function useEvent(name, handle) {
  useLayoutEffect(() => {
    addEventListener(name, handle);
    return () => removeEventListener(name, handle);
  });
}

// Has every live answer asked for again.
export const refresh = () => dispatchEvent(new Event("changed"));
