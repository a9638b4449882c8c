/** A handler that signs in connections as NTLM and Negotiate do, with readable messages in place of theirs. */
export const OPENING = 'NTLM TlRMTVNTUAABAAAA';

let challenges = 0;

/** `NTLM CHALLENGE:USER` answers the connection's own challenge. `Negotiate ticket:USER` needs none. */
export function signInOfConnections({ socket, headers: { authorization = '' } }, response) {
  const [proof, user] = authorization.split(':');
  if (authorization === OPENING) socket.challenge = `NTLM c${challenges++}`;
  else if (proof === socket.challenge || /^negotiate ticket$/i.test(proof)) socket.user = user;
  if (socket.user !== undefined && authorization !== OPENING) return response.end(socket.user);
  response.writeHead(401, { 'www-authenticate': authorization === OPENING ? socket.challenge : 'NTLM' }).end();
}
