/** The nodes inherit this process's environment, so this holds for them too. */
export function ignoreOutsideSettings(): void {
  // Observe-only would turn off what is being shown.
  delete process.env['WEIRGATE_OBSERVE_ONLY'];
  delete process.env['WEIRGATE_SWITCHES'];
  // Inside Kubernetes a guard gives 10 s of notice for the sake of an ingress, and these servers are behind none.
  delete process.env['KUBERNETES_SERVICE_HOST'];
}
