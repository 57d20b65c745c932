export const Logo = ({ size }: { size: number }) => (
  <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" width={size} height={size} />
);
