import { startPostgres } from '../../lib/local/postgres.js';

export default async function startSharedPostgres({ provide }) {
  const postgres = await startPostgres({
    fsync: 'off',
    full_page_writes: 'off',
    // It would visit hundreds of databases that no test uses again.
    autovacuum: 'off',
    wal_level: 'logical',
    max_wal_size: '128MB',
  });
  provide('superuserUrl', postgres.superuserUrl);
  provide('postgresBinaries', postgres.binaries);
  return () => postgres.stop();
}
