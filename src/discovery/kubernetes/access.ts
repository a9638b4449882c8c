/** Finds the API server and our credentials: in a pod from its service account, and elsewhere from a kubeconfig. */
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { formatEndpoint } from '../../config/endpoint.js';
import { readText } from '../../config/files/read.js';
import { requireDescriptor } from '../../runtime/descriptors.js';
import type { Kubeconfig, NamespacedAccess } from './kubeconfig.js';
import type { Location } from '../location.js';

interface KubeconfigModule {
  readonly Kubeconfig: typeof Kubeconfig;
}

export const ACCESS_SETTINGS = ['kubeconfig', 'context', 'serviceAccount'] as const;

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export class KubernetesAccess {
  readonly #settings: Location['settings'];
  #kubeconfig: Kubeconfig | undefined;

  constructor(settings: Location['settings']) {
    this.#settings = settings;
  }

  /** Reads every file anew, since the kubelet rotates the token. */
  async get(): Promise<NamespacedAccess> {
    const { KUBECONFIG, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
    const { context, serviceAccount, kubeconfig = serviceAccount ? undefined : KUBECONFIG } = this.#settings;
    if (serviceAccount && !host) throw new Error('A service account needs KUBERNETES_SERVICE_HOST, which is not set');
    if (host && !kubeconfig && context === undefined) {
      const read = (name: string): string => readText(join(serviceAccount ?? SERVICE_ACCOUNT, name)).trim();
      return {
        origins: [`https://${formatEndpoint({ host, port: Number(port || 443) })}`],
        tls: { ca: read('ca.crt') },
        headers: { authorization: `Bearer ${read('token')}` },
        namespace: read('namespace'),
      };
    }
    const paths = (kubeconfig || join(homedir(), '.kube', 'config')).split(delimiter).filter(Boolean);
    // Node remembers a failed import for good.
    if (this.#kubeconfig === undefined) requireDescriptor();
    // A pod never needs the YAML parser, which is slow to load.
    const loaded: KubeconfigModule & { readonly default?: KubeconfigModule } = await import('./kubeconfig.js');
    // A bundle that is split into chunks gives the exports of a CommonJS file only as the default.
    this.#kubeconfig ??= new (loaded.default ?? loaded).Kubeconfig(paths, context);
    return this.#kubeconfig.access();
  }

  /** The server did not accept the credentials. */
  noteRefused(): void {
    this.#kubeconfig?.forgetCredential();
  }
}
