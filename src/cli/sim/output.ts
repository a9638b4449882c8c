/** Resolves once it is written. A reader that has left is no fault. */
export function print(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error?: NodeJS.ErrnoException | null) => {
      if (error == null || error.code === 'EPIPE') resolve();
      else reject(new Error(`The output cannot be written: ${error.message}`));
    });
  });
}
