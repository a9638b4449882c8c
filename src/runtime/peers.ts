/** Loads a subpath's optional peers, or says which to install. `require.resolve` would not find them in a bundle. */

export function loadPeers<Peers extends object>(
  subpath: string,
  loaders: { readonly [Name in keyof Peers]: () => Peers[Name] },
): Peers {
  const names = Object.keys(loaders) as (keyof Peers & string)[];
  const peers: Partial<Peers> = {};
  const missing = new Set<string>();
  for (const name of names) {
    try {
      peers[name] = loaders[name]();
    } catch (error) {
      // One peer may load another. Any other failure is a broken installation, whose own error says more.
      const absent = names.find((each) => String(error).includes(`Cannot find module '${each}'`));
      if (absent === undefined) throw error;
      missing.add(absent);
    }
  }
  if (missing.size === 0) return peers as Peers;
  const what = missing.size === 1 ? 'a package that is' : 'packages that are';
  throw new Error(`${subpath} needs ${what} not installed. Run: npm install ${[...missing].join(' ')}`);
}
